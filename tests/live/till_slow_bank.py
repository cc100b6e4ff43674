"""The bank's tools, with time on both sides of each effect for a kill to fall into."""

import random
import time

import till_bank


def _slow(tool):
    def call(given):
        time.sleep(random.uniform(0, 0.1))
        result = tool(given)
        time.sleep(random.uniform(0, 0.1))
        return result

    return call


lookup, pay, refund = map(_slow, (till_bank.lookup, till_bank.pay, till_bank.refund))
