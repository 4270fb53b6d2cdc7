import numpy as np
import pytest

from ld50.data.filters import quoted, select
from ld50.data.load import load
from ld50.errors import Ld50Error


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("party=carrier", "party == 'carrier'"),
        ("Party == 'CARRIER'", "party == 'carrier'"),
        ("service != http|https and packets>=3", "service not in ('http', 'https') and packets>=3"),
        (
            "family=scan or off_hours=1 and duration<0.5",
            "label=='scan' or (off_hours==1 and duration<0.5)",
        ),
    ],
)
def test_filters_agree_with_pandas(flows, binary, where, query):
    assert np.array_equal(select(binary, where), flows.eval(query))


@pytest.mark.parametrize("value", ["a and b", "x|y", "<=50K", "it's", 'say "hi"', "a=b or c"])
def test_any_value_can_be_quoted(flows, value):
    data = load(flows.assign(**{"a = b": np.where(flows.index < 10, value, "other")}))
    assert select(data, f"{quoted('a = b')}={quoted(value)}").sum() == 10


@pytest.mark.parametrize("where", ["party", "nope=1", "packets=many", "__import__('os')"])
def test_a_bad_filter_is_refused(binary, where):
    with pytest.raises(Ld50Error, match=r"[Ff]ilter"):
        select(binary, where)
