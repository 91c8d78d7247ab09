"""Editing a running job from outside: through its control folder, or by a deadline."""

from lrplan.steering._control import Status
from lrplan.steering._sender import Sender
from lrplan.steering._steering import Steering

__all__ = ["Sender", "Status", "Steering"]
