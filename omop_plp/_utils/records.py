"""The type of a table that is held as one dictionary for each row."""

Cell = str | int | float | bool | None
Row = dict[str, Cell]
Records = list[Row]
