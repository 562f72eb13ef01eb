"""Headlines classified a second by ONNX Runtime in f32 on one thread, tokenising included.

    python benches/peers/encoder_scoring.py HEADLINES MODEL [BATCH...]

Batches are sorted by length. It tries each batch size, on the plain graph and on the one that ONNX Runtime's
transformer optimiser fuses, and prints a JSON line for each. Needs torch, transformers, onnx and onnxruntime.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnxruntime.transformers.optimizer import optimize_model
from transformers import AutoModelForSequenceClassification, AutoTokenizer, PreTrainedTokenizerBase

ROUNDS = 2
INPUTS = ["input_ids", "attention_mask"]


def export(name: str, folder: Path) -> dict[str, Path]:
    model = AutoModelForSequenceClassification.from_pretrained(name, attn_implementation="eager").eval()
    paths = {kind: folder / f"{kind}.onnx" for kind in ["plain", "fused"]}
    example = {"input_ids": torch.full((2, 9), 5), "attention_mask": torch.tensor([[1] * 9, [1] * 7 + [0] * 2])}
    axes = {key: {0: "batch", 1: "tokens"} for key in INPUTS}
    torch.onnx.export(model, (), paths["plain"], kwargs=example, input_names=INPUTS, dynamic_axes=axes, dynamo=False)
    heads, width = model.config.num_attention_heads, model.config.hidden_size
    optimize_model(str(paths["plain"]), num_heads=heads, hidden_size=width).save_model_to_file(str(paths["fused"]))
    return paths


def seconds(
    session: onnxruntime.InferenceSession, tokenizer: PreTrainedTokenizerBase, texts: list[str], batch: int
) -> float:
    start = time.perf_counter()
    ids = sorted(tokenizer(texts, truncation=True)["input_ids"], key=len)
    for first in range(0, len(ids), batch):
        padded = tokenizer.pad({"input_ids": ids[first : first + batch]}, return_tensors="np")
        session.run(None, {given.name: padded[given.name].astype(dtype(given)) for given in session.get_inputs()})
    return time.perf_counter() - start


def dtype(given: onnxruntime.NodeArg) -> type:
    return np.int32 if given.type == "tensor(int32)" else np.int64


def main() -> None:
    headlines, name, *batches = sys.argv[1:]
    texts, tokenizer = Path(headlines).read_text().splitlines(), AutoTokenizer.from_pretrained(name)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        for graph, path in export(name, Path(folder)).items():
            session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
            for batch in map(int, batches or [8, 32]):
                best = min(seconds(session, tokenizer, texts, batch) for _ in range(ROUNDS))
                print(json.dumps({"graph": graph, "batch": batch, "headlines_per_s": len(texts) / best}), flush=True)


if __name__ == "__main__":
    main()
