"""From a request's fields to its published files."""

import errno
from importlib import import_module
from typing import Any

from kgvsf.errors import KgvsfError
from kgvsf.outputs.delivery import Delivery
from kgvsf.progress import Progress
from kgvsf.request import parse_request


def run_request(fields: object, progress: Progress) -> dict[str, Any]:
    request = parse_request(fields)
    progress.check()
    try:
        with Delivery(request) as delivery:
            task = import_module(f"kgvsf.tasks.{request.task.replace('-', '_')}")
            task.run(request, delivery, progress)
            progress.check()
            return delivery.publish() | {"warnings": progress.warnings}
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        raise KgvsfError("The disk is full. Free some space and run again.") from error
