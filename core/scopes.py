"""The rights that a key can carry."""

from enum import StrEnum


class Scope(StrEnum):
    predict = "predict"
    push = "push"
    review = "review"
    admin = "admin"
