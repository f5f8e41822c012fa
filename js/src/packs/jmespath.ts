export { default, search } from "jmespath";
