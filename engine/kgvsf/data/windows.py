"""Windows of a raster, and the fixed chips in which rasters are made."""

Window = tuple[slice, slice]  # rows, columns
CHIP = 512  # side of the fixed squares in which rasters are made


def moved(window: Window, down: int, right: int) -> Window:
    """`window`, shifted by so many pixels."""
    rows, columns = window
    moved_rows = slice(rows.start + down, rows.stop + down)
    moved_columns = slice(columns.start + right, columns.stop + right)
    return moved_rows, moved_columns


def within(window: Window, outer: Window) -> Window:
    """`window`, counted from the corner of `outer`."""
    return moved(window, -outer[0].start, -outer[1].start)


def padded(window: Window, margin: int, outer: Window) -> Window:
    """`window` with a margin, as far as `outer` reaches."""
    rows, columns = (
        slice(max(limit.start, part.start - margin), min(limit.stop, part.stop + margin))
        for part, limit in zip(window, outer, strict=True)
    )
    return rows, columns


def middle(window: Window, side: int) -> Window:
    """The square at its centre, as far as it reaches."""
    starts = [part.start + max(0, part.stop - part.start - side) // 2 for part in window]
    rows, columns = (
        slice(start, min(part.stop, start + side))
        for start, part in zip(starts, window, strict=True)
    )
    return rows, columns


def tiles(window: Window, side: int) -> list[Window]:
    """`window` cut into squares, row by row; those at its far edges are smaller."""
    rows, columns = window
    return [
        (slice(top, min(top + side, rows.stop)), slice(left, min(left + side, columns.stop)))
        for top in range(rows.start, rows.stop, side)
        for left in range(columns.start, columns.stop, side)
    ]


def window_shape(window: Window) -> tuple[int, int]:
    """Its height and width."""
    rows, columns = window
    return rows.stop - rows.start, columns.stop - columns.start
