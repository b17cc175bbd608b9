const csrf = document.querySelector("meta[name=csrf]").content;
const CHOICES = { true: true, false: false, null: null };

async function call(method, url, body) {
  const headers = { "X-CSRF-Token": csrf };
  if (!(body instanceof Blob)) headers["Content-Type"] = "application/json";
  const response = await fetch(url, { method, headers, body }).catch(() => {
    throw new Error("The node does not answer.");
  });
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}

// A form with data-api="METHOD /path" is sent to the API: its file if it has one, else its fields as JSON.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.api) return;
  event.preventDefault();
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  const fields = {};
  for (const [name, value] of new FormData(form)) fields[name] = "choices" in form.dataset ? CHOICES[value] : value;
  const output = form.querySelector("output") ?? form.appendChild(document.createElement("output"));
  const [method, url] = form.dataset.api.split(" ");
  event.submitter.disabled = true;
  try {
    const response = await call(method, url, fields.file ?? JSON.stringify(fields));
    if (!("stay" in form.dataset)) return location.reload();
    output.className = "";
    output.textContent = (await response.json()).detail;
  } catch (error) {
    output.className = "error";
    output.textContent = error.message;
  }
  event.submitter.disabled = false;
});

const live = document.getElementById("live");
if (live) {
  let shown = live.innerHTML;
  const stale = document.getElementById("stale");
  setInterval(async () => {
    if (document.hidden) return;
    const response = await fetch(location.href).catch(() => null);
    if (response?.status === 401) return location.reload();
    stale.hidden = Boolean(response?.ok);
    if (!response?.ok) return;
    const body = (await response.text()).split("</head>")[1];
    const fresh = new DOMParser().parseFromString(body, "text/html").getElementById("live");
    if (fresh.innerHTML === shown) return;
    const focused = live.contains(document.activeElement) && document.activeElement.id;
    shown = fresh.innerHTML;
    live.replaceChildren(...fresh.childNodes);
    if (focused) document.getElementById(focused)?.focus();
  }, 3000);
}

const drop = document.getElementById("drop");
if (drop) {
  const picker = drop.querySelector("input");
  async function tryFiles(files) {
    for (const file of files) {
      const card = document.getElementById("trying").content.firstElementChild.cloneNode(true);
      card.querySelector("h2").textContent = file.name;
      document.getElementById("tried").prepend(card);
      const place = card.querySelector("div");
      try {
        if (file.size > drop.dataset.limit * 2 ** 20) throw new Error(`Files are limited to ${drop.dataset.limit} MB.`);
        place.innerHTML = await (await call("POST", "/try", file)).text();
      } catch (error) {
        place.className = "error";
        place.textContent = `Not analyzed. ${error.message}`;
      }
    }
  }
  picker.addEventListener("change", () => {
    tryFiles([...picker.files]);
    picker.value = "";
  });
  for (const kind of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(kind, (event) => {
      event.preventDefault();
      drop.classList.toggle("over", kind === "dragover");
      if (kind === "drop") tryFiles([...event.dataTransfer.files]);
    });
  }
}
