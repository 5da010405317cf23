"""Reads the description of a model's field from the docstring under it.

pydantic can read these too, but it does so as each model is defined, which every command would pay for.
"""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise

from pydantic import BaseModel


@cache
def _docstrings_in(module: str) -> dict[tuple[str, str], str]:
    found = {}
    for model in ast.parse(inspect.getsource(sys.modules[module])).body:
        if isinstance(model, ast.ClassDef):
            for pair in pairwise(model.body):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=field)), ast.Expr(value=ast.Constant(value=str(text))):
                        found[model.name, field] = " ".join(text.split())
    return found


def description(model: type[BaseModel], field: str) -> str:
    declarer = next(each for each in model.__mro__ if field in inspect.get_annotations(each))
    return _docstrings_in(declarer.__module__)[declarer.__name__, field]
