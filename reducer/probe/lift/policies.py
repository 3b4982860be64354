"""Spells a checkpoint's policy. It may be any function, so a public one is sought that decides alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
from jax._src.ad_checkpoint import name_p

from .high_level import plain_form
from .syntax import call, quoted

WITHOUT_OPTIONS = ("nothing_saveable", "dots_saveable", "dots_with_no_batch_dims_saveable", "everything_saveable")
TO_THE_HOST = {"offload_src": "device", "offload_dst": "pinned_host"}
# What a policy decides for a value. Any other answer offloads it.
SAVE, RECOMPUTE = "Saveable", "Recompute"


class _Policy(NamedTuple):
    function: Any
    text: str


class Policies:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        """The program's names for values that a policy keeps, each as the source of a neutral one."""

    def spelled(self, policy: Any, eqns: Sequence[Any]) -> str | None:
        """None if no public policy does the same for these equations."""
        for name in WITHOUT_OPTIONS:
            if policy is getattr(jax.checkpoint_policies, name):
                return _public(name).text
        try:
            wanted = _decisions(policy, eqns)
        except Exception:  # it is the program's own code
            return None
        forms = map(plain_form, eqns)
        named = {params["name"]: kept for (kind, params), kept in zip(forms, wanted, strict=True) if kind == "name"}
        return next((each.text for each in self._guesses(named) if _decisions(each.function, eqns) == wanted), None)

    def _guesses(self, named: dict[str, str]) -> Iterator[_Policy]:
        public, plain = jax.checkpoint_policies, list(map(_public, WITHOUT_OPTIONS))
        yield from plain
        yield _Policy(
            public.offload_dot_with_no_batch_dims(**TO_THE_HOST),
            _call("offload_dot_with_no_batch_dims", *map(quoted, TO_THE_HOST.values())),
        )
        saved = [name for name, decision in named.items() if decision == SAVE]
        offloaded = [name for name, decision in named.items() if decision not in (SAVE, RECOMPUTE)]
        by_name = _Policy(public.save_only_these_names(*saved), _call("save_only_these_names", *self._neutral(saved)))
        yield by_name
        for dots in plain[1:3]:
            both = public.save_from_both_policies(dots.function, by_name.function)
            yield _Policy(both, _call("save_from_both_policies", dots.text, by_name.text))
        lists = {"names_which_can_be_saved": saved, "names_which_can_be_offloaded": offloaded}
        options = {key: self._neutral(names) for key, names in lists.items()}
        places = {key: quoted(place) for key, place in TO_THE_HOST.items()}
        yield _Policy(
            public.save_and_offload_only_these_names(**lists, **TO_THE_HOST),
            _call("save_and_offload_only_these_names", **options, **places),
        )

    def _neutral(self, names: Sequence[str]) -> list[str]:
        return [self.names.setdefault(name, quoted(_letters(len(self.names)))) for name in names]


def _letters(number: int) -> str:
    rounds, letter = divmod(number, 26)
    return chr(ord("a") + letter) * (rounds + 1)


def _public(name: str) -> _Policy:
    return _Policy(getattr(jax.checkpoint_policies, name), f"jax.checkpoint_policies.{name}")


def _call(name: str, *arguments: Any, **options: Any) -> str:
    return call(f"jax.checkpoint_policies.{name}", *arguments, **options)


def _decisions(policy: Any, eqns: Sequence[Any]) -> list[str]:
    def decision(eqn: Any) -> str:
        kind, params = plain_form(eqn)
        answer = policy(name_p if kind == "name" else eqn.primitive, *(atom.aval for atom in eqn.invars), **params)
        if isinstance(answer, bool):
            return SAVE if answer else RECOMPUTE
        return str(tuple(answer)) if isinstance(answer, tuple) else type(answer).__name__.removesuffix("Type")

    return list(map(decision, eqns))
