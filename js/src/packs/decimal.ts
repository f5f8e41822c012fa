export { Decimal, default } from "decimal.js";
