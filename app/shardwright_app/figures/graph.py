"""The Graph view."""

from shardwright_app.figures.view import View


class GraphView(View):
    title = "Graph"
