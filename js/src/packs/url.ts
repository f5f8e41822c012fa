// Not imported by users: it is loaded for a body that names one of these globals.
import URL from "core-js-pure/actual/url";
import URLSearchParams from "core-js-pure/actual/url-search-params";

Object.assign(globalThis, { URL, URLSearchParams });
