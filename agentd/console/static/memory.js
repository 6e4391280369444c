// The editor keeps the version that its text began from, so updates leave it alone.
import "./live.js";
import { forget } from "./morph.js";

forget($("#editor"));
