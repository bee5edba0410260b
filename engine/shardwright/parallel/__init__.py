"""Dimensions, framework profiles and the rules that make a plan valid."""
