"""Make the sample files from sentences.txt. Needs torch and transformers: python sample_data/make.py"""

import json
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer, pipeline

import seqeval_cli

HERE = Path(__file__).parent
MODEL = "dslim/bert-base-NER"
HIDDEN_SIZE = 16


def read_sentences() -> tuple[list[str], list[list[str]], list[list[str]]]:
    """Domains, tokens and IOB2 tags, from lines in which a chunk is written [TYPE its tokens]."""
    domains, tokens, tags = [], [], []
    for line in (HERE / "sentences.txt").read_text("utf-8").splitlines():
        domain, text = line.split("\t")
        parts = [(kind, (chunk or word).split()) for kind, chunk, word in re.findall(r"\[(\w+) (.+?)\]|(\S+)", text)]
        domains.append(domain)
        tokens.append([word for _, words in parts for word in words])
        tags.append(
            [f"{'I' if at else 'B'}-{kind}" if kind else "O" for kind, words in parts for at in range(len(words))]
        )
    return domains, tokens, tags


@torch.inference_mode()
def run_model(
    sentences: list[list[str]], dtype: torch.dtype = torch.float32
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the model's tag names, and its logits and last hidden states at each token's first word piece."""
    model = AutoModelForTokenClassification.from_pretrained(MODEL).to(dtype)
    encoded = AutoTokenizer.from_pretrained(MODEL)(
        sentences, is_split_into_words=True, padding=True, return_tensors="pt"
    )
    output = model(**encoded, output_hidden_states=True)
    firsts = [(row, encoded.word_ids(row).index(at)) for row, words in enumerate(sentences) for at in range(len(words))]
    places = tuple(torch.tensor(firsts).T)
    names = [model.config.id2label[number] for number in range(model.config.num_labels)]
    return names, output.logits[places].float().numpy(), output.hidden_states[-1][places].float().numpy()


def vectors(values: np.ndarray, lod: np.ndarray) -> pa.Array:
    rows = pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])
    return pa.ListArray.from_arrays(pa.array(lod, pa.int32()), rows)


def write_conll(name: str, *columns: list[list[str]]) -> None:
    blocks = ["".join(" ".join(row) + "\n" for row in zip(*one, strict=True)) for one in zip(*columns, strict=True)]
    (HERE / name).write_text("\n".join(blocks), "utf-8")


def write_spans(domains: list[str], tokens: list[list[str]], tags: list[list[str]]) -> None:
    """Gold as spans in running text, and what the transformers pipeline finds in that text."""
    tagger = pipeline("token-classification", model=MODEL, aggregation_strategy="simple")
    with open(HERE / "gold.jsonl", "w", encoding="utf-8") as gold, open(HERE / "pipeline.jsonl", "w") as found:
        for number, (domain, words, labels) in enumerate(zip(domains, tokens, tags, strict=True), 1):
            text, spans = "", []
            for word, tag in zip(words, labels, strict=True):
                text += word if not text or word in (".", ",", "!", "'s") else f" {word}"
                if tag.startswith("B-"):
                    spans.append({"start": len(text) - len(word), "end": None, "type": tag[2:]})
                if tag != "O":
                    spans[-1] |= {"end": len(text), "text": text[spans[-1]["start"] :]}
            row = {"id": number, "domain": domain, "text": text, "spans": spans}
            print(json.dumps(row, ensure_ascii=False), file=gold)
            print(json.dumps({"id": number, "text": text, "entities": tagger(text)}, default=float), file=found)


@torch.inference_mode()
def write_long_documents() -> None:
    """Join the sentences of each domain into an article, and save the model's logits on windows of the articles."""
    articles = {}
    for row in map(json.loads, (HERE / "gold.jsonl").read_text("utf-8").splitlines()):
        article = articles.setdefault(row["domain"], {"id": row["domain"], "text": "", "spans": []})
        shift = len(article["text"])
        article["spans"] += [one | {"start": one["start"] + shift, "end": one["end"] + shift} for one in row["spans"]]
        article["text"] += row["text"] + "\n"
    lines = [json.dumps(article, ensure_ascii=False) + "\n" for article in articles.values()]
    (HERE / "articles.jsonl").write_text("".join(lines), "utf-8")

    model = AutoModelForTokenClassification.from_pretrained(MODEL)
    windows = AutoTokenizer.from_pretrained(MODEL)(
        [article["text"] for article in articles.values()],
        max_length=128,
        stride=32,
        truncation=True,
        padding=True,
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
        return_tensors="pt",
    )
    logits = model(windows["input_ids"], attention_mask=windows["attention_mask"]).logits
    np.savez_compressed(
        HERE / "windows.npz",
        logits=logits.numpy(),
        word_ids=[[-1 if word is None else word for word in windows.word_ids(row)] for row in range(len(logits))],
        offset_mapping=windows["offset_mapping"].numpy(),
        overflow_to_sample_mapping=windows["overflow_to_sample_mapping"].numpy(),
    )
    (HERE / "config.json").write_text(json.dumps({"id2label": model.config.id2label}, indent=2) + "\n", "utf-8")


@torch.inference_mode()
def write_trainer_output(sentences: list[list[str]], tags: list[list[str]]) -> None:
    """Save padded logits and label ids in the shapes that Trainer.predict returns."""
    model = AutoModelForTokenClassification.from_pretrained(MODEL)
    encoded = AutoTokenizer.from_pretrained(MODEL)(
        sentences, is_split_into_words=True, padding=True, return_tensors="pt"
    )
    label_ids = np.full(encoded["input_ids"].shape, -100)
    for row, sentence in enumerate(tags):
        for at, tag in enumerate(sentence):
            label_ids[row, encoded.word_ids(row).index(at)] = model.config.label2id[tag]
    np.savez_compressed(HERE / "run.npz", predictions=model(**encoded).logits.numpy(), label_ids=label_ids)


def main() -> None:
    domains, tokens, tags = read_sentences()
    write_spans(domains, tokens, tags)
    write_long_documents()
    write_trainer_output(tokens, tags)
    names, emissions, hidden = run_model(tokens)
    lod = np.cumsum([0, *map(len, tokens)])
    gold = np.array([names.index(tag) for sentence in tags for tag in sentence])
    transitions = seqeval_cli.crf_fit(emissions, gold, lod=lod).transitions.astype(np.float32)
    (HERE / "tags.txt").write_text("\n".join(names) + "\n", "utf-8")

    # 768 numbers a token are too many to keep: their leading components, and a head fitted to those, will do.
    hidden = hidden @ np.linalg.svd(hidden, full_matrices=False).Vh[:HIDDEN_SIZE].T
    head = np.linalg.lstsq(hidden, emissions)[0]
    for name, array in {
        "emissions": emissions,
        "exported": run_model(tokens, torch.bfloat16)[1],
        "gold": gold,
        "lod": lod,
        "transitions": transitions,
        "head": head,
    }.items():
        np.save(HERE / f"{name}.npy", array)
    columns = {"id": range(1, len(tokens) + 1), "domain": domains, "tokens": tokens, "gold": tags}
    pq.write_table(pa.table(columns | {"emissions": vectors(emissions, lod)}), HERE / "test.parquet")
    pq.write_table(pa.table(columns | {"hidden": vectors(hidden, lod)}), HERE / "hidden.parquet")

    best = seqeval_cli.crf_decode(emissions, lod=lod, tags=names, transitions=transitions).pred
    write_conll("test.conll", tokens, tags, best)
    write_conll("baseline.conll", tokens, seqeval_cli.crf_decode(emissions, lod=lod, tags=names, transitions=None).pred)

    rng = np.random.default_rng(0)
    chain = {
        f"x{at}": rng.normal(size=shape).astype(np.float32) for at, shape in enumerate([(4, 30), (30, 20), (20, 2)])
    }
    np.savez(HERE / "chain.npz", **chain)
    np.savez(HERE / "chain-half.npz", **{name: array.astype(np.float16) for name, array in chain.items()})


if __name__ == "__main__":
    main()
