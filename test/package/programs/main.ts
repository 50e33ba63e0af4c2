import { tour } from "./tour.js";

tour().then(() => console.log("done"));
