"""What `chainjig substrate` does: bindings, golden files and the gates."""
