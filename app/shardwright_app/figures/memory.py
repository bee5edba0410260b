"""The Memory view."""

from shardwright_app.figures.view import View


class MemoryView(View):
    title = "Memory"
