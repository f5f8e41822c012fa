export * from "marked";
export { marked as default } from "marked";
