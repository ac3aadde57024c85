"""Hosts a program built by Emscripten, in place of the JavaScript that comes with it."""
