"""The service as it is now, and the doctor's report."""

import trio
from starlette.responses import Response

from enso.web.visit import Visit

_LEVELS = ("error", "warning", "fixed", "ok")


def health(visit: Visit) -> Response:
    checkup = visit.site.checkup
    trio.from_thread.run(checkup.renew)
    return visit.render(
        "health.html",
        service=visit.service,
        checkup=checkup,
        findings=visit.page_of(sorted(checkup.findings, key=lambda f: _LEVELS.index(f.level))),
    )
