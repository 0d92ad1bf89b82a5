"""DOTA's results: one `Task1_<class>.txt` or `Task2_<class>.txt` for the boxes of each class."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rsstudy.data.scenes.geometry import upright_corners
from rsstudy.data.scenes.label_files import lines, number
from rsstudy.data.scenes.named_scenes import scenes_named
from rsstudy.data.scenes.scene import Box, Scene, checked_box
from rsstudy.data.scenes.tree import Tree
from rsstudy.errors import StudyError

NAME = re.compile(r"Task([12])_(.+)\.txt", re.IGNORECASE)
_ROWS = {"1": "x1 y1 x2 y2 x3 y3 x4 y4", "2": "xmin ymin xmax ymax"}


def read(tree: Tree, files: list[Path], angles: str | None) -> Iterator[Scene]:
    boxes: dict[str, list[Box]] = defaultdict(list)
    for file in files:
        named = NAME.fullmatch(file.name)
        assert named
        if file.parent != files[0].parent or named[1] != files[0].name[4]:
            raise StudyError(f"{files[0]} and {file} may list the same objects. Move one set away.")
        count = 1 + len(_ROWS[named[1]].split())
        for where, text in lines(file):
            scene, *fields = text.rsplit(maxsplit=count)  # its name may hold spaces
            if len(fields) < count:
                raise StudyError(
                    f"{where}: expected DOTA's `scene score {_ROWS[named[1]]}`, with spaces "
                    f"between them, but found {len(fields) + 1} fields."
                )
            score, *values = (number(field, where) for field in fields)
            corners = upright_corners(*values) if len(values) == 4 else np.reshape(values, (4, 2))
            boxes[scene].append(checked_box(named[2], corners, where, score))
    return scenes_named(tree, boxes, files[0])
