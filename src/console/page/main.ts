import { h, render } from "preact";
import { App } from "./app.tsx";

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
render(h(App, {}), document.body);
