"""Whether a rewrite keeps a program's behaviour on every path, also on those that the measured run did not take.

Each analysis reads the source, and returns an objection for the user to read, or an empty string. In doubt it objects.

| module          | question                                                     |
| --------------- | ------------------------------------------------------------ |
| `effects`       | May this code run less often, as it does once it is traced?  |
| `same_trace`    | Would each call trace to the same computation?               |
| `concrete`      | May these variables hold tracers?                            |
| `overflow`      | Do their whole numbers then still fit?                       |
| `read_later`    | May this argument's buffer be given away?                    |
| `both_branches` | May the branch that is not taken be computed too?            |

`code` and `reach` serve them all: what a name stands for, and what a call may run.
"""
