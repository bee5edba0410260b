"""The Mesh view."""

from shardwright_app.figures.view import View


class MeshView(View):
    title = "Mesh"
