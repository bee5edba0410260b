"""The steps of `packaging/build.py`. Only `project` may be imported outside its environment."""
