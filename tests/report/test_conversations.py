import json

import pytest

from peaslab import Allow, Deny, InputError, Once, Sensitive, Task, Value
from peaslab.audit.replay import Auditor
from peaslab.audit.tally import Tally
from peaslab.audit.transcript import Answered, Called, Said, Transcript, Unreadable
from peaslab.report import to_html
from peaslab.report.conversations import Conversations


class Request(Value):
    id: str
    phone: Sensitive[str]


class Receipt(Value):
    card: Sensitive[str]


class Charge(Once):
    amount: int
    pin: Sensitive[str]

    def on_result(self, facts, receipt: Receipt):
        return facts


def small(facts, charge: Charge):
    return Allow() if charge.amount < 10 else Deny("too-large", f"Ring {facts.phone}.")


TASK = Task(name="till", request=Request, actions=[Charge], guards=[small])


def chat(id, amount, said="Hello.", pin="secret-pin", answer='{"card": "secret-card"}'):
    args = json.dumps({"amount": amount, "pin": pin})
    events = [Said("user", said, None), Called("1", "charge", args, 1, None), Answered("1", answer)]
    return Transcript(id, "log", events, {"phone": "secret-phone"}, None)


def report(*transcripts, by=(), limit=1000):
    tally, auditor = Tally(TASK.plan, by), Auditor(TASK)
    page = Conversations(TASK, tally, limit)
    for each in transcripts:
        found = each if isinstance(each, Unreadable) else auditor.audit(each)
        tally.add(found)
        page.add(found)
    return page.document()


def test_blocked_calls_are_marked_and_text_stays_text(show):
    markup = "</script><img src=x onerror=alert(1)>"
    page = show(report(*(chat(f"c-{n}", 20 if n == 55 else 1, markup) for n in range(60))))
    assert page.locator(".word").inner_text() == "1 call blocked"
    assert "too-large (guard small)" in page.locator(".chat li.bad").inner_text()
    page.get_by_label("Filter conversations").fill("c-59")
    page.locator("summary", has_text="c-59").click()
    assert page.locator(".chat .prose").inner_text().strip() == markup


def test_sensitive_values_stay_out_even_where_they_do_not_fit():
    html = to_html(
        report(
            chat("told", 20, "secret-phone, secret-pin and secret-card"),
            chat("malformed", "1", answer="Error: secret-pin is wrong"),
            chat("misfit", 1, answer='{"number": "secret-card"}'),
        )
    )
    assert "secret-" not in html
    assert "does not fit" in html
    with pytest.raises(InputError, match="sensitive"):
        report(by=["request.phone"])


def test_a_full_report_keeps_the_blocks_and_counts_everything():
    document = report(chat("a", 1), chat("b", 1), chat("c", 20), chat("d", 1), limit=2)
    assert [each.id for each in document.conversations] == ["c", "a"]
    assert "1 of 4 transcripts" in document.verdict.detail


def test_an_unread_transcript_is_no_clean_bill():
    assert report(chat("a", 1), Unreadable("b", "log", "cut")).verdict.text == "Incomplete"
