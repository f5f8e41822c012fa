declare module "core-js-pure/*";
