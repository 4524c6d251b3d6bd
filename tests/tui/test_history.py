from contextlib import closing

import numpy as np
import pytest

from flipwatch.core.history import read_history
from flipwatch.core.readers import ReadOptions
from flipwatch.core.summary import summarise
from flipwatch.tui.history_app import HistoryApp
from tests.core.history.nights import write_night


@pytest.mark.parametrize("size", [(80, 24), (30, 8)])
async def test_enter_compares_either_side_of_a_change(tmp_path, size):
    for night in range(6):
        write_night(tmp_path, night, np.arange(30)[:, None].repeat(5, axis=1) >= 6 * (night >= 4))
    app = HistoryApp(read_history([tmp_path]), ReadOptions(), (0, 0))
    async with app.run_test(size=size) as pilot:
        await pilot.press("pagedown", "n")
        assert app.main.grid.cursor == (4, 0)
        assert "began to fail" in str(app.main.query_one("#selected").render())
        await pilot.press("enter")
    with closing(app.return_value) as source:
        assert [arm.mean for arm in summarise(source.results).arms] == [1, 0.8]
