import base64
import random
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodetool_jupyter.nodes.chunking import split_into_chunks

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

UNSPACED_TEXTS = {
    "chinese": "水泵在夜间发出异常噪音，维修人员更换了轴承。" * 50,
    "japanese": "ポンプが夜間に異音を発し、技術者がベアリングを交換した。" * 50,
    "thai": "ปั๊มน้ำมีเสียงผิดปกติในเวลากลางคืน" * 50,
    "url": "https://a.example/?" + "key=value%20&" * 100,
    "base64": base64.b64encode(random.Random(0).randbytes(900)).decode(),
    "wrapped_base64": base64.encodebytes(random.Random(0).randbytes(900)).decode(),
    "punctuation": "=" * 1000,
    "emoji": "👩🏽‍🔧" * 300,
}


@pytest.mark.parametrize("name", UNSPACED_TEXTS)
def test_unspaced_text_is_split_without_loss(wf, name):
    wf.add("nodetool.text.Chunk", "chunks", text=UNSPACED_TEXTS[name], length=20)
    chunks = wf.run()["chunks"]
    assert "".join(chunks) == UNSPACED_TEXTS[name]
    assert max(map(len, chunks)) <= 260
    assert not any(unicodedata.category(chunk[0]) in ("Mn", "Sk", "Cf") for chunk in chunks)


@pytest.mark.parametrize(
    ("text", "length", "overlap", "expected"),
    [
        ("水泵发出噪音，更换轴承。", 6, 0, ["水泵发出噪音，", "更换轴承。"]),
        ("一二三四五六七八九", 5, 1, ["一二三四五", "五六七八九"]),
        ("The 水泵Grundfos发出噪音 at night", 4, 0, ["The 水泵Grundfos", "发出噪音", "at night"]),
        ("From 東京 to Paris", 2, 0, ["From 東京", "to Paris"]),
        ("international\n" * 12, 6, 0, ["international\n" * 6] * 2),
    ],
)
def test_chunk_boundaries(text, length, overlap, expected):
    assert split_into_chunks(text, length, overlap, " ") == expected


def test_a_custom_separator_keeps_its_units_whole():
    paragraph = UNSPACED_TEXTS["chinese"]
    assert split_into_chunks(f"{paragraph}\n\n{paragraph}", 1, 0, "\n\n") == [paragraph, paragraph]


@seeded
@given(st.lists(st.text("abÉя한.,/\n", max_size=128), min_size=2), st.integers(1, 6), st.integers(0, 5))
def test_spaced_text_is_chunked_by_words(words, stride, overlap):
    starts = range(0, max(len(words) - overlap, 1), stride)
    expected = [" ".join(words[start : start + stride + overlap]) for start in starts]
    assert split_into_chunks(" ".join(words), stride + overlap, overlap, " ") == expected


@seeded
@given(st.lists(st.tuples(st.text("水ポน้ำa1=。\n😀 ", max_size=6), st.integers(1, 80))), st.integers(1, 30))
def test_chunks_cover_the_text_in_order(runs, length):
    remainder = text = "".join(run * count for run, count in runs)
    chunks = split_into_chunks(text, length, 0, " ")
    for chunk in chunks:
        remainder = remainder.lstrip(" ")
        assert remainder.startswith(chunk.strip(" "))
        remainder = remainder.removeprefix(chunk.strip(" "))
    assert remainder.strip(" ") == ""
    assert text.count(" ") - "".join(chunks).count(" ") in range(max(len(chunks), 1))
