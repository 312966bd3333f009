/** The inspector's page. */
import "./styles/base.css";
import "./styles/frame.css";
import "./styles/parts.css";

import { render } from "preact";

import { followCommits } from "./data/commits";
import { learnCommandMoment } from "./data/moment";
import { Frame } from "./frame/frame";

// If the command is gone already, the frame says so.
await learnCommandMoment().catch(() => undefined);
void followCommits();
render(<Frame />, document.body);
