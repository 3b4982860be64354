"""What the runs of a patched program must show before `fix` offers the patch. The rules know no remedy.

| module      | rule                                                                      |
| ----------- | ------------------------------------------------------------------------- |
| `gain`      | The patch helps by itself, beyond the noise.                              |
| `agreement` | The program gives out the same, with `closeness` to say what the same is. |
| `harm`      | Nothing else is slower.                                                   |

Each gives its reason to refuse, or an empty string, and asks for more runs only when it is in doubt.
"""
