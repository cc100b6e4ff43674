"""Damaged case files are refused, or else read as the standard library reads them."""

import csv
import io
import json
import re
from contextlib import suppress

import pytest
from mutations import altered, damaged

from peaslab import InputError, Value
from peaslab.core.values import convert


class Case(Value):
    id: str
    paid: int
    urgent: bool
    tags: tuple[str, ...] = ()


CASES = [{"id": id, "paid": 120, "urgent": True, "tags": ["é"]} for id in ("a", "b", "c")]
CSV = "id,paid,urgent,tags\n" + "".join(f'{id},120,true,"[""é""]"\n' for id in "abc")


def accepted(read, name, samples):
    found = []
    for sample in samples:
        with suppress(InputError):
            found.append((sample, [convert(row.data, Case) for row in read(name, sample, Case)]))
    assert found
    return found


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "write", [json.dumps, lambda cases: "\n".join(map(json.dumps, cases))], ids=["list", "lines"]
)
def test_json(read, write, encoding):
    samples = [*damaged(write(CASES).encode(encoding))]
    samples += (write(cases).encode(encoding) for cases in altered(CASES))
    for sample, cases in accepted(read, "a.json", samples):
        text, expected = sample.decode(encoding), []
        while text := text.lstrip():
            data, end = json.JSONDecoder().raw_decode(text)
            expected, text = expected + (data if isinstance(data, list) else [data]), text[end:]
        assert cases == [convert(data, Case) for data in expected]


@pytest.mark.parametrize("separator", ",;\t")
def test_csv(read, separator):
    samples = [*damaged(CSV.replace(",", separator).encode())]
    for rows in altered([*csv.reader(io.StringIO(CSV))]):
        csv.writer(out := io.StringIO(), delimiter=separator).writerows(
            row if isinstance(row, list) else [row] for row in rows
        )
        samples.append(out.getvalue().encode())
    for sample, cases in accepted(read, "a.csv", samples):
        text = io.StringIO(sample.decode("utf-8-sig"), newline=None)
        rows = csv.reader(text, delimiter=separator, skipinitialspace=True)
        rows = [[cell.strip() for cell in row] for row in rows]
        names = [[re.sub(r"[\W_]", "", cell).lower() for cell in row] for row in rows]
        top = next(n for n, row in enumerate(names) if {"id", "paid", "urgent"} <= {*row})
        assert not any({"120", "true"} <= {*row} for row in rows[:top])
        below = [dict(zip(names[top], row, strict=False)) for row in rows[top + 1 :] if any(row)]
        assert [(case.id, case.paid, case.urgent) for case in cases] == [
            (row["id"], int(re.sub("[.,]0+$", "", row["paid"])), row["urgent"].lower() == "true")
            for row in below
        ]
