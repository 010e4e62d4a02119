"""The Files page, the uploads that start from it, and exports."""

from collections.abc import Iterable

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header
from django.views.decorators.csrf import csrf_exempt

from models_app.catalog.model_queries import get_model
from models_app.errors import NotFound
from models_app.forms.requests import actor, can, require
from models_app.models import UploadedList
from models_app.tables.source import BLOCK, MAX_UPLOAD_BYTES
from models_app.tables.table import Options
from models_app.transfers import exports
from models_app.transfers.jobs import start, store_upload
from models_app.web.access import page
from models_app.web.files.forms import TOO_LARGE, EvaluateForm, ExportForm, ImportForm, UploadForm
from models_app.web.files.kinds import KINDS, RUNS, Kind
from models_app.web.jobs import own_jobs
from models_app.web.once import protect_form

_FORMS: dict[str, type[UploadForm]] = {"import": ImportForm, "evaluate": EvaluateForm}
#: A larger export is left to the worker, because this process also answers score.
STREAMED_ROWS = 5000
_CONTENT_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "json": "application/json",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


@page("read")
def index(request: HttpRequest) -> HttpResponse:
    model = request.GET.get("model", "")
    runs = own_jobs(request).filter(arguments__has_key="upload", arguments__dryRun=False)
    lists = UploadedList.objects.filter(**({"model__key": model} if model else {})).select_related("model")
    context = {
        "kinds": [(kind, can(request, kind.ability)) for kind in KINDS.values()],
        "model": model,
        "form": ExportForm(initial={"model": model}),
        "runs": [
            (RUNS[job.arguments["kind"]], job) for job in runs.defer("result").order_by("-created_at")[:20]
        ],
        "lists": lists.order_by("-pk")[:20],
        "can_undo": can(request, RUNS["undo"].ability),
    }
    return render(request, "files/index.html", context)


# The CSRF check reads the whole body, so it is left to `_upload`, after the login, role and size checks.
@csrf_exempt
@page("read")
def upload(request: HttpRequest, kind: str) -> HttpResponseBase:
    require(request, KINDS[kind].ability)
    length = str(request.META.get("CONTENT_LENGTH", ""))
    if length.isdecimal() and int(length) > MAX_UPLOAD_BYTES + BLOCK:
        context = {"kind": KINDS[kind], "form": _FORMS.get(kind, UploadForm)(), "refusal": TOO_LARGE}
        return render(request, "files/upload.html", context, status=413)
    return _upload(request, KINDS[kind])


@protect_form
def _upload(request: HttpRequest, kind: Kind) -> HttpResponse:
    data, files = (request.POST, request.FILES) if request.method == "POST" else (None, None)
    form = _FORMS.get(kind.name, UploadForm)(data, files, initial={"model": request.GET.get("model")})
    if not form.is_valid():
        return render(request, "files/upload.html", {"kind": kind, "form": form})
    options: Options = form.cleaned_data | {"kind": kind.name}
    file = options.pop("file")
    if file is None:
        return redirect("files-result", start(actor=actor(request), options=options).pk)
    job = store_upload(
        actor=actor(request), options=options, name=file.name, size=file.size, pieces=file.chunks()
    )
    return redirect("files-preview", job.pk)


@page("edit")
def undo(request: HttpRequest, list_id: int) -> HttpResponse:
    """Undoes an outcome list. The first POST starts a dry run, whose result page asks for confirmation."""
    listed = UploadedList.objects.filter(pk=list_id).first()
    if listed is None:
        raise NotFound("unknown_list", "There is no such outcome list. Its model may have been deleted.")
    if request.method != "POST":
        return redirect("files")
    options = {"kind": "undo", "model": listed.model.key, "list": str(listed.pk)}
    job = start(actor=actor(request), options=options, dry_run=request.POST.get("action") != "confirm")
    return redirect("files-result", job.pk)


@page("read")
def export(request: HttpRequest) -> HttpResponseBase:
    if not request.POST:
        return redirect("files")
    form = ExportForm(request.POST)
    if not form.is_valid():
        return render(request, "files/index.html", {"form": form}, status=400)
    model, what = get_model(form.cleaned_data["model"]), form.cleaned_data["what"]
    if what != "model" and exports.row_count(model, what, STREAMED_ROWS + 1) > STREAMED_ROWS:
        job = start(actor=actor(request), options=form.cleaned_data | {"kind": "export"})
        return redirect("files-result", job.pk)
    return attachment(*exports.download(model, what, form.cleaned_data["format"]))


def attachment(name: str, pieces: Iterable[bytes]) -> StreamingHttpResponse:
    headers = {"Content-Disposition": content_disposition_header(as_attachment=True, filename=name)}
    return StreamingHttpResponse(
        pieces, content_type=_CONTENT_TYPES[name.rpartition(".")[2]], headers=headers
    )
