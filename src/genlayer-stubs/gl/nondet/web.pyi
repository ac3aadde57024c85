from genlayer import _shared
from genlayer._shared import Response as Response

render: _shared.Render
request: _shared.Request
get: _shared.Get
post: _shared.Post
delete: _shared.Post
head: _shared.Post
patch: _shared.Post
