// Where the token comes from. Here the user pastes one, and it is kept until the tab closes. In production, make
// `currentToken` ask your identity provider. The client calls it again whenever it needs a fresh token.

const KEY = "board token";

export async function currentToken() {
  return sessionStorage.getItem(KEY);
}

/** Shows the form, and settles once the user has given a token. */
export function askForToken() {
  const form = document.querySelector("#sign-in");
  form.hidden = false;
  form.elements.token.focus();
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem(KEY, form.elements.token.value.trim());
      form.reset();
      form.hidden = true;
      resolve();
    };
  });
}

export function forgetToken() {
  sessionStorage.removeItem(KEY);
}
