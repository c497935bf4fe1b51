from torchrig.worker.timing import time_block, warm_up


class Device:
    """Steps queue work, which moves the clock only when it is waited for."""

    def __init__(self, *costs):
        self.now, self.queued, self.calls, self.costs = 0, 0, 0, costs

    def step(self):
        self.queued += self.costs[min(self.calls, len(self.costs) - 1)]
        self.calls += 1

    def synchronize(self):
        self.now, self.queued = self.now + self.queued, 0

    def clock(self):
        return self.now


def test_a_block_holds_all_of_its_own_work_and_no_other():
    device = Device(999, 10)
    device.step()
    assert time_block(device.step, 7, device.synchronize, device.clock) == 70


def test_the_first_call_stays_out_of_the_estimate():
    device = Device(10**9, 5000)
    device.step()
    assert warm_up(device.step, device.synchronize, False, device.clock) == 5000


def test_a_slow_step_is_warmed_only_once():
    device = Device(10**9)
    warm_up(device.step, device.synchronize, True, device.clock)
    assert device.calls == 1


def test_slow_second_and_third_calls_dont_size_the_blocks():
    device = Device(5 * 10**6, 5 * 10**6, 100)
    assert warm_up(device.step, device.synchronize, True, device.clock) == 100
