"""Gives each text a vector of length 1. Texts that mean the same get vectors that are close."""

import os

import numpy as np
import onnxruntime
import pyarrow as pa
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

MODEL = "Xenova/all-MiniLM-L6-v2"


class Embed:
    def __init__(self):
        tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = Padding(), Truncation(256)
        self.tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        # This slot's share of the cores. ONNX Runtime does not read the variable by itself.
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
        weights = hf_hub_download(MODEL, "onnx/model.onnx")
        self.session = onnxruntime.InferenceSession(weights, options)

    def __call__(self, batch):
        encoded = self.tokenizer.encode_batch(batch["text"].to_pylist())
        ids = np.array([each.ids for each in encoded])
        mask = np.array([each.attention_mask for each in encoded])
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        tokens = self.session.run(None, feed)[0]
        # A text's vector is the mean of its tokens', without the padding.
        vectors = tokens.mean(axis=1, where=mask[..., None] == 1)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        yield batch.append_column("embedding", column)
