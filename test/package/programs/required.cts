import zabra = require("zabra");
import recipes = require("zabra/recipes");

export const { NoNodeError } = zabra;
export const lockOf = (zk: zabra.Client): recipes.Lock => new recipes.Lock(zk, "/made/with/parents");
