"""Runs in MindSpore Lite's own Python: converts an ONNX file, and embeds the images of an .npy file."""

import os
import sys

import mindspore_lite as lite
import numpy as np

onnx_file, images_file, embeddings_file = sys.argv[1:]
converter = lite.Converter()
converter.save_type = lite.ModelType.MINDIR_LITE
converter.convert(lite.FmkType.ONNX, onnx_file, "converted")
context, model = lite.Context(), lite.Model()
context.target = ["cpu"]
model.build_from_file("converted.ms", lite.ModelType.MINDIR_LITE, context)
(images,) = inputs = model.get_inputs()
pixels = np.load(images_file)
if list(images.shape) != list(pixels.shape):  # Lite's own layout is NHWC
    pixels = pixels.transpose(0, 2, 3, 1)
images.set_data_from_numpy(np.ascontiguousarray(pixels))
np.save(embeddings_file, model.predict(inputs)[0].get_data_to_numpy())
os._exit(0)  # Lite 2.0.0 crashes while Python shuts down
