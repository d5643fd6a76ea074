"""What the viewer and a chat turn ask of a vault of 5,000 linked notes, in CPU time."""

import random
import statistics
import tempfile
import time
from datetime import UTC
from pathlib import Path

from enso.chat.briefing_knowledge import recall
from enso.home.paths import Home
from enso.knowledge.audit import audit
from enso.knowledge.library import Index, Library
from enso.knowledge.move import move_file
from enso.knowledge.search import search
from enso.memory.request import Request

NOTES = 5000


def write_vault(root):
    """About 2 kB and six links a note; every note links to the first."""
    chance = random.Random(1)
    words = [f"word{number}" for number in range(3000)]
    for number in range(NOTES):
        links = " ".join(f"[[Note {n}]]" for n in [0, *chance.sample(range(NOTES), 5)])
        lines = (" ".join(chance.choices(words, k=12)) for _ in range(20))
        path = root / f"Folder {number % 50}" / f"Note {number}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join([f"# Note {number}", links, *lines]))


def measure(name, work, times=9):
    spent = []
    for _ in range(times):
        start = time.process_time()
        work()
        spent.append(time.process_time() - start)
    print(f"{name:<46}{statistics.median(spent) * 1000:8.1f} ms")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(Path(scratch))
        write_vault(home.knowledge)
        request = Request.parse("Where are word1234 and word2345 in note 7?", UTC, [])
        for name, times in (("recall for a first turn", 1), ("recall for a later turn", 9)):
            measure(name, lambda: recall(home, "default", request, [], is_guest=False), times)
        index = Index(home)
        measure(f"read {NOTES:,} notes and their links", index.warm, 1)
        measure("check every file for changes", index.current)
        library = index.current()
        hub, plain = (library.find(name, ["shared"]) for name in ("Note 0", "Note 1234"))
        measure("list a folder", lambda: library.folder("shared", "Folder 7"))
        measure("backlinks of an ordinary note", lambda: library.backlinks(plain))
        measure("backlinks of one that every note links to", lambda: library.backlinks(hub))
        measure("search, two words", lambda: search(library.notes, "word1234 word2345"))
        measure("search, a word in every note", lambda: search(library.notes, "word"))
        measure("search with nothing read yet", lambda: search(Library.scan(home).notes, "x"), 3)
        measure("audit", lambda: audit(library), 1)
        measure("move a note", lambda: move_file(library, plain, plain.root, "Renamed"), 1)


if __name__ == "__main__":
    main()
