"""The stored corpus: adding to it from several processes, and noticing what it has lost."""

import json
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from inductor_rig.worker.corpus.protocol import Corpus, CorpusError, IndexedKernel, digest_of


def add(folder, number):
    corpus, content = Corpus(folder), str(number % 8).encode() * 100
    corpus.create()
    with corpus.changing() as index:
        corpus.add({digest_of(content): zlib.compress(content)}, index)
        index.kernels[str(number)] = IndexedKernel("triton_poi", records={"0": digest_of(content)})


@pytest.fixture
def corpus(tmp_path):
    for number in range(4):
        add(tmp_path / "corpus", number)
    return Corpus(tmp_path / "corpus")


def test_processes_that_begin_and_add_at_once_lose_nothing_and_share_objects(tmp_path):
    with ProcessPoolExecutor(4) as pool:
        list(pool.map(add, [tmp_path / "corpus"] * 40, range(40)))
    index = Corpus(tmp_path / "corpus").whole_index()
    assert (len(index.kernels), len(index.objects)) == (40, 8)


def halve(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def drop_a_kernel(path):
    stored = json.loads(path.read_text())
    stored["content"]["kernels"].popitem()
    path.write_text(json.dumps(stored))


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("index.json", halve, "is damaged"),
        ("index.json", drop_a_kernel, "is damaged"),
        ("index.json", Path.unlink, "is not a corpus"),
        ("index.json", lambda path: path.write_text("[]"), "is damaged"),
        ("index.json", lambda path: path.write_text('{"format": 2}'), "has format 2"),
        ("objects/*", halve, "1 of its 4 files"),
        ("objects/*", Path.unlink, "1 of its 4 files"),
    ],
)
def test_a_damaged_corpus_is_neither_read_nor_added_to(corpus, pattern, damage, message):
    damage(next(corpus.folder.glob(pattern)))
    for use in (corpus.whole_index, corpus.create):
        with pytest.raises(CorpusError, match=message):
            use()


def test_an_object_with_other_content_of_the_same_size_is_refused(corpus):
    one, other, *_ = corpus.folder.glob("objects/*")
    one.write_bytes(other.read_bytes())
    assert len(corpus.whole_index().kernels) == 4
    with pytest.raises(CorpusError, match="other content"):
        corpus.read(one.name)


def test_a_folder_of_other_files_is_left_as_it_is(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(CorpusError, match="is not a corpus"):
        Corpus(tmp_path).create()
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
