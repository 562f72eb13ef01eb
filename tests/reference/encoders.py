"""Writes encoders/: tiny random models of each architecture, and what `transformers` makes of them.

With --pretrained it writes encoders/pretrained.json instead, from models on the Hugging Face hub.
Between them the tiny models use every file format that the encoder reads.
"""

import copy
import json
import shutil
import sys
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file
from tokenizers import ByteLevelBPETokenizer, SentencePieceUnigramTokenizer
from tokenizers.processors import TemplateProcessing
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer, BatchEncoding, PreTrainedModel

FOLDER = Path(__file__).with_suffix("")
TEXTS = [
    "Acme's profit rises 12.5% as Café sales beat forecasts",
    "Shares slump after the regulator opens a probe",
    "Laba bersih bank naik 8%, saham menguat",
    "Rupiah melemah jelang keputusan suku bunga",
    "公司第三季度净利润同比增长35%，股价涨停",
    "监管部门立案调查，ST新材股价大跌",
    "",
    "🚀📉",
    "Tabs\tand  spaces, [MASK] and <pad> in a U.S.-listed fund",
    "profit and loss " * 300,
]
LABELS = {0: "negative", 1: "neutral", 2: "positive"}
LONGEST = 40
PRETRAINED = [
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "FacebookAI/roberta-base",
    "google-bert/bert-base-chinese",
    "FacebookAI/xlm-roberta-base",
]


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n")


def numbers(tensor: torch.Tensor) -> list[float]:
    return [round(value, 6) for value in tensor.flatten().tolist()]


def write_tokenizer(kind: str, folder: Path) -> int:
    """Returns the size of the vocabulary."""
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    settings: dict[str, object] = {"model_max_length": LONGEST}
    if kind == "roberta":
        pairs = ByteLevelBPETokenizer()
        pairs.train_from_iterator(TEXTS, vocab_size=300, special_tokens=specials, show_progress=False)
        pairs.save_model(str(folder))
        size = pairs.get_vocab_size()
    elif kind == "xlm-roberta":
        letters = sorted(set("".join(TEXTS[:6])) - {" "})
        pieces = [*specials[:4], "▁", "▁profit", "▁and", "▁sa", "ing", "股价", *letters, specials[4]]
        unigram = SentencePieceUnigramTokenizer([(piece, -2.0 - at / 64) for at, piece in enumerate(pieces)])
        unigram.post_processor = TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)])
        unigram.add_special_tokens(specials)
        description = json.loads(unigram.to_str())
        description["model"]["unk_id"] = 3
        write_json(folder / "tokenizer.json", description)
        settings |= {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>"}
        size = len(pieces)
    else:
        letters = sorted(set("".join(TEXTS[:6])) - {" "})
        endings = [f"##{letter}" for letter in letters if letter.isascii() and letter.isalnum()]
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "profit", "and", "loss", "cafe", "##ing"]
        (folder / "vocab.txt").write_text("\n".join(words + letters + endings) + "\n")
        size = len(words + letters + endings)
        if kind == "bert":
            settings["do_lower_case"] = False
            write_json(folder / "added_tokens.json", {"Rupiah": size})
            size += 1
    write_json(folder / "tokenizer_config.json", settings)
    return size


def tiny_model(kind: str, vocabulary: int) -> PreTrainedModel:
    if kind == "distilbert":
        sizes = {"dim": 20, "hidden_dim": 36, "n_heads": 2, "n_layers": 2}
        sizes |= {"dropout": 0.0, "attention_dropout": 0.0, "seq_classif_dropout": 0.0}
    else:
        sizes = {"hidden_size": 18, "intermediate_size": 33, "num_attention_heads": 3, "num_hidden_layers": 2}
        sizes |= {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=vocabulary, max_position_embeddings=LONGEST + 2, **sizes
    )
    config.id2label, config.label2id = LABELS, {name: label for label, name in LABELS.items()}
    model = AutoModelForSequenceClassification.from_config(config)
    config.architectures = [type(model).__name__]
    precision = {"roberta": torch.float16, "xlm-roberta": torch.bfloat16}.get(kind, torch.float32)
    for name, weight in model.named_parameters():
        is_gain = weight.dim() == 1 and name.endswith("weight")
        weight.data = (0.3 * torch.randn_like(weight) + is_gain).to(precision).float()
    # PyTorch gives the padding rows no gradient, although a text that spells the token out depends on them.
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding):
            module.padding_idx = None
    return model.eval()


def write_weights(kind: str, model: PreTrainedModel, folder: Path) -> None:
    weights = model.state_dict()
    if kind == "bert":  # as converted from TensorFlow: old names, transposed views, the old file format
        old = {
            name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): weight.t().contiguous().t()
            for name, weight in weights.items()
        }
        old["bert.embeddings.position_ids"] = torch.arange(LONGEST).expand(1, -1)
        torch.save(old, folder / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    elif kind == "roberta":
        torch.save({name: weight.half() for name, weight in weights.items()}, folder / "pytorch_model.bin")
    else:
        precision = torch.bfloat16 if kind == "xlm-roberta" else torch.float32
        save_file({name: weight.to(precision) for name, weight in weights.items()}, folder / "model.safetensors")


def loss(model: PreTrainedModel, batch: BatchEncoding) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(model(**batch).logits, torch.arange(len(TEXTS)) % 3)


def tuned_logits(model: PreTrainedModel, batch: BatchEncoding, frozen: list[str]) -> list[float]:
    """After 10 steps on all the texts: one of warm-up, then a falling rate."""
    model = copy.deepcopy(model)
    weights = [weight for name, weight in model.named_parameters() if not any(part in name for part in frozen)]
    adam = torch.optim.Adam(weights)
    for share in [1 / 2] + [left / 9 for left in range(9, 0, -1)]:
        adam.param_groups[0]["lr"] = 0.003 * share
        adam.zero_grad()
        loss(model, batch).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        adam.step()
    return numbers(model(**batch).logits)


@torch.no_grad()
def outputs(source: str, body: PreTrainedModel, classifier: PreTrainedModel | None) -> dict[str, object]:
    """Of each embedding, only the first 24 numbers."""
    tokenizer = AutoTokenizer.from_pretrained(source)
    inputs = [tokenizer(text, truncation=True, return_tensors="pt")["input_ids"] for text in TEXTS]
    return {
        "ids": [ids[0].tolist() for ids in inputs],
        "embeddings": numbers(torch.cat([body(ids).last_hidden_state.mean(1)[:, :24] for ids in inputs])),
        "logits": numbers(torch.cat([classifier(ids).logits for ids in inputs])) if classifier else None,
    }


def write_tiny(kind: str) -> None:
    torch.manual_seed(0)
    folder = FOLDER / kind
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    model = tiny_model(kind, write_tokenizer(kind, folder))
    model.config.save_pretrained(folder)
    write_weights(kind, model, folder)

    tokenizer = AutoTokenizer.from_pretrained(folder)
    batch = tokenizer(TEXTS, truncation=True, padding=True, return_token_type_ids=False, return_tensors="pt")
    expected = outputs(str(folder), model.base_model, model)
    expected["tuned_whole"] = tuned_logits(model, batch, [])
    expected["tuned_top"] = tuned_logits(model, batch, ["embeddings.", "layer.0."])
    write_json(folder / "expected.json", expected)
    loss(model, batch).backward()
    save_file({name: weight.grad for name, weight in model.named_parameters()}, folder / "gradient.safetensors")


def pretrained(name: str) -> dict[str, object]:
    classifier = AutoModelForSequenceClassification.from_pretrained(name) if "sst-2" in name else None
    return outputs(name, AutoModel.from_pretrained(name), classifier)


def main() -> None:
    if "--pretrained" in sys.argv:
        write_json(FOLDER / "pretrained.json", {name: pretrained(name) for name in PRETRAINED})
        return
    for kind in ["bert", "distilbert", "roberta", "xlm-roberta"]:
        write_tiny(kind)
    write_json(FOLDER / "texts.json", TEXTS)


if __name__ == "__main__":
    main()
