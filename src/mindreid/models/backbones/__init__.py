"""The built-in backbones, one file each. The registry imports every file here, so nothing else lists them.

Recipes are checked without MindSpore. So each file imports it only inside the function that builds its Cell.
"""
