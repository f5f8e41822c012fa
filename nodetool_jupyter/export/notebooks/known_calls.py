"""The calls whose effects are known. Any other call may change each object that it can reach."""

from ...engine.caching.libraries import PACKAGE_NAME

WORKFLOW_API = ("Workflow", "Agent", "Script", "jsscripts")

READING_FUNCTIONS = {
    *("print", "display", "len", "repr", "str", "int", "float", "bool", "isinstance", "hasattr", "dir", "help"),
    *("IPython.display.display", "pprint.pprint", "pprint.pp", "json.dumps", "os.getenv", "os.environ.get"),
    *("numpy.save", "numpy.savetxt"),
}
"""They neither change an argument nor return an alias of it."""

PLOTTING_MODULES = ("matplotlib.pyplot", "seaborn", "plotly.express")
PLOTTING_METHODS = {"plot", "scatter", "hist", "bar", "imshow"}
"""Their arguments are only displayed."""

SERIALIZERS = {"json.dump", "pickle.dump", "joblib.dump", "yaml.dump", "yaml.safe_dump"}
"""They do not change their first argument."""

READING_METHODS = {
    *("get", "keys", "values", "items", "copy", "count", "head", "tail", "info", "describe", "value_counts", "plot"),
    *("sum", "mean", "min", "max", "isna", "notna", "unique", "nunique", "groupby", "sort_values", "join", "merge"),
    *("to_csv", "to_json", "to_excel", "to_parquet", "to_pickle", "to_sql", "to_dict", "to_markdown", "tolist"),
}
"""Of containers, arrays and DataFrames. They do not change the receiver, but may return an alias of it."""

IMMUTABLE_RESULTS = {
    *("str", "int", "float", "bool", "len", "range", "frozenset", "pathlib.Path", "re.compile", "decimal.Decimal"),
    *("os.getenv", "os.environ.get", "os.path.join", "textwrap.dedent"),
}

STATELESS_MODULES = (
    *("collections", "copy", "dataclasses", "datetime", "enum", "functools", "glob", "heapq", "io", "itertools"),
    *("json", "math", "os", "pathlib", "re", "shutil", "sqlite3", "statistics", "string", "textwrap", "time"),
    *("typing", "numpy", "numpy.random.default_rng", "pandas", PACKAGE_NAME),
)
"""A use of one of their members does not change the module, except under `STATEFUL_MEMBERS` or `PROCESS_STATE`."""

STATEFUL_MEMBERS = ("numpy.random", "pandas.api.extensions")

PROCESS_STATE = (
    *("os.environ", "os.environb", "os.putenv", "os.unsetenv", "os.chdir", "os.umask", "sys.path", "sys.modules"),
    *("time.tzset", "locale.setlocale", "decimal.getcontext", "decimal.setcontext", "random.seed"),
    *("numpy.random.seed", "numpy.seterr", "numpy.set_printoptions"),
    *("pandas.options", "pandas.set_option", "pandas.reset_option"),
)
"""Any function may depend on these without naming them."""


def match_prefix(dotted_name: str, prefixes: tuple[str, ...]) -> str:
    """Return the longest of `prefixes` that is `dotted_name` or one of its parents, or an empty string."""
    return max((prefix for prefix in prefixes if f"{dotted_name}.".startswith(f"{prefix}.")), key=len, default="")
