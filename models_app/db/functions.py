"""SQL functions that behave alike on both databases."""

from django.db.models import FloatField, Func


class Square(Func):
    """A float's square, or 0 if that is too small for a float: PostgreSQL raises an error on underflow."""

    template = "CASE WHEN ABS(%(expressions)s) > 1e-150 THEN %(expressions)s * %(expressions)s ELSE 0 END"
    output_field = FloatField()

    @classmethod
    def sql(cls, column: str) -> str:
        return cls.template % {"expressions": column}
