/** Making and deleting instances. */
export { openDeleteRows } from "./delete-rows";
export { openNewRow } from "./new-row";
