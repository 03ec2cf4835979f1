"""This package owns every stored format. `migrations` has their versions. It never imports MindSpore."""
