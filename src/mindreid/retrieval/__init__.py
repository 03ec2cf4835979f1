"""This package ranks and scores arrays of features. It never imports MindSpore."""
