export * from "rrule";
