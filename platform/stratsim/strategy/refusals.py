"""What solvers say when they cannot answer."""

from stratsim.errors import InputError


def unbounded(action: str) -> InputError:
    return InputError(
        f"no best response exists: every further unit of the action {action} earns more than it costs; give "
        "it a min and a max, or a quadratic cost, or give the rule a threshold"
    )


def too_large(reason: str, action: str) -> InputError:
    return InputError(
        f"the actions cannot be searched exactly: {reason}. Give actions.{action} a coarser step, a "
        "narrower min and max, or no step at all, or offer fewer actions; or accept an approximate "
        'answer, with solver = "search" in [response]'
    )
