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
def run_model(sentences: list[list[str]]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The model's tag names, and its logits and last hidden states at each token's first word piece."""
    model = AutoModelForTokenClassification.from_pretrained(MODEL)
    encoded = AutoTokenizer.from_pretrained(MODEL)(
        sentences, is_split_into_words=True, padding=True, return_tensors="pt"
    )
    output = model(**encoded, output_hidden_states=True)
    firsts = [(row, encoded.word_ids(row).index(at)) for row, words in enumerate(sentences) for at in range(len(words))]
    places = tuple(torch.tensor(firsts).T)
    names = [model.config.id2label[number] for number in range(model.config.num_labels)]
    return names, output.logits[places].numpy(), output.hidden_states[-1][places].numpy()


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


def main() -> None:
    domains, tokens, tags = read_sentences()
    write_spans(domains, tokens, tags)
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
