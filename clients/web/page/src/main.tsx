/** The inspector's page. */
import "./styles/base.css";
import "./styles/frame.css";
import "./styles/parts.css";

import { render } from "preact";

import { followCommits } from "./data/commits";
import { Frame } from "./frame/frame";

void followCommits();
render(<Frame />, document.body);
